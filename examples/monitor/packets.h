/* The bench's packets, which main.c and serial.c both read from standard input. */
#ifndef PACKETS_H
#define PACKETS_H

#include <stddef.h>
#include <stdint.h>

enum { CALL = 0, BLOCK = 1, GAP = 2, END = 3, EXAMPLE = 4 };

struct header { /* 40 bytes, little-endian */
    char magic[4];
    uint32_t kind, stream, number;
    uint64_t start, stop;
    double rate;
};

void fail(const char *why);
void take(void *into, size_t bytes);
void take_example(void);

/* Runs as a meter with an ADC of its own, until the ADC's file ends. */
int serial_meter(const char *adc, double rate, double volts_per_volt, double amperes_per_volt);

#endif
