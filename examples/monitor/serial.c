/* monitor.c as a meter on hil's analogue output: samples come from an ADC, and the bench is on a serial port.
 *
 *     monitor adc=FILE rate=6250 volts=100 amperes=10 <>/dev/ttyS0 >&0
 *
 * The file gives pairs of floats: the volts at the voltage input and at the current input. On a board, the
 * ADC's interrupt and the UART take the place of the file and of standard input and output.
 */
#define _POSIX_C_SOURCE 200112L
#include <stdio.h>
#include <string.h>

#include "monitor.h"
#include "packets.h"

#ifdef _WIN32
int serial_meter(const char *adc, double rate, double volts_per_volt, double amperes_per_volt) {
    fail("adc= needs poll(), which Windows lacks");
    return 1;
}
#else
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* Takes one byte, and answers the packet if that byte ends its magic. A port may start in mid-packet. */
static void listen_to_bench(void) {
    static struct header packet;
    memmove(packet.magic, packet.magic + 1, 3);
    take(packet.magic + 3, 1);
    if (memcmp(packet.magic, "HIL\1", 4)) return;
    take((char *)&packet + 4, sizeof packet - 4);
    if (packet.kind == CALL) monitor_reset(), puts("hil identifier");
    if (packet.kind == EXAMPLE) take_example();
    if (packet.kind == END) monitor_interrupt();
    puts("ok");
}

int serial_meter(const char *adc, double rate, double volts_per_volt, double amperes_per_volt) {
    struct pollfd inputs[] = {{0, POLLIN, 0}, {open(adc, O_RDONLY), POLLIN, 0}};
    float pairs[256][2];
    size_t bytes = 0;
    uint64_t taken = 0, tenth = rate / 10 + 0.5;
    if (inputs[1].fd < 0) fail("the ADC cannot be opened");
    setvbuf(stdin, NULL, _IONBF, 0); /* or poll would miss what the library holds */
    setvbuf(stdout, NULL, _IOLBF, 0);
    while (poll(inputs, 2, -1) > 0) {
        if (inputs[0].revents) listen_to_bench();
        if (!inputs[1].revents) continue;
        ssize_t more = read(inputs[1].fd, (char *)pairs + bytes, sizeof pairs - bytes);
        if (more <= 0) break;
        size_t whole = (bytes += more) / sizeof *pairs;
        for (size_t n = 0; n < whole; n++) {
            monitor_sample(taken / rate, pairs[n][0] * volts_per_volt, pairs[n][1] * amperes_per_volt);
            if (++taken % tenth == 0) printf("clock %.6f\n", taken / rate); /* the clock that dates its edges */
        }
        memmove(pairs, pairs + whole, bytes %= sizeof *pairs);
    }
    return 0;
}
#endif
