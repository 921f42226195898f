/* Plugs monitor.c into hil, as detector and identifier:
 *
 *     cc -O2 -o monitor main.c monitor.c serial.c -lm
 *     hil run sixty_hertz --plugin monitor
 *
 * With adc=FILE it is a meter with inputs of its own: see serial.c.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "monitor.h"
#include "packets.h"

struct example { /* 28 bytes; the name and the cycles follow */
    uint32_t on, stage_before, stage_after;
    float watts;
    uint32_t cycles_before, cycles_after, name_bytes;
};

void report_edge(int on, double time, double watts) {
    printf("%s %.6f %.2f\n", on ? "on" : "off", time, watts);
}

void report_name(long edge, double watts, int stage, double confidence, const char *appliance) {
    if (appliance) printf("name %ld %.2f %d %.3f %s\n", edge, watts, stage, confidence, appliance);
    else printf("name %ld %.2f\n", edge, watts);
}

void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    exit(1);
}

void take(void *into, size_t bytes) {
    if (!into || fread(into, 1, bytes, stdin) != bytes) fail("a packet cannot be read");
}

void take_example(void) {
    struct example facts;
    take(&facts, sizeof facts);
    int count = facts.cycles_before + facts.cycles_after;
    char *name = calloc(facts.name_bytes + 1, 1);
    struct cycle *cycles = calloc(count + 1, sizeof *cycles);
    take(name, facts.name_bytes);
    take(cycles, count * sizeof *cycles);
    if (!monitor_learn(name, facts.on, facts.stage_before, facts.stage_after, cycles, count))
        fail("the library has too many examples, or too long a name");
    free(name);
    free(cycles);
}

int main(int argc, char **argv) {
    struct header packet;
    const char *adc = NULL;
    double rate = 6250, volts = 100, amperes = 10;
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
#endif
    for (int i = 1; i < argc; i++)
        if (!strncmp(argv[i], "adc=", 4)) adc = argv[i] + 4;
        else if (sscanf(argv[i], "watts=%lf", &monitor_threshold) < 1 && sscanf(argv[i], "rate=%lf", &rate) < 1 &&
                 sscanf(argv[i], "volts=%lf", &volts) < 1 && sscanf(argv[i], "amperes=%lf", &amperes) < 1) {
            fprintf(stderr, "unknown setting %s\n", argv[i]);
            return 2;
        }
    if (adc) return serial_meter(adc, rate, volts, amperes);
    puts("hil identifier"); /* hil finds this text in the program's file, and so sends examples */
    while (fread(&packet, sizeof packet, 1, stdin) == 1) {
        if (memcmp(packet.magic, "HIL\1", 4)) fail("a packet has an unknown version");
        if (packet.kind == EXAMPLE) take_example();
        if (packet.kind == BLOCK)
            for (uint64_t n = packet.start; n < packet.stop; n++) {
                float pair[2];
                take(pair, sizeof pair);
                monitor_sample(n / packet.rate, pair[0], pair[1]);
            }
        if (packet.kind == GAP || packet.kind == END) monitor_interrupt();
        puts("ok");
        fflush(stdout); /* the bench waits for this line */
        if (packet.kind == END) break;
    }
    return 0;
}
