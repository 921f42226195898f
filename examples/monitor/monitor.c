/* Finds steps in the current's odd harmonics, and names each after the nearest taught one. */
#include "monitor.h"

#include <math.h>
#include <string.h>

enum { PARTS = 8, KEPT = 8, MEAN_OF = 4, MOST_SAMPLES = 2048, MOST_EXAMPLES = 256 };

static const double TWO_PI = 6.283185307179586;
static const double SETTLING = 0.1, SETTLED = 0.2; /* seconds after an edge between which it is measured */
static const double WANDER = 0.015;                /* the share of the load that is no step */
static const double FARTHEST = 0.5;                /* the distance beyond which an edge is unknown */

double monitor_threshold = 3;

/* Harmonics 1, 3, 5 and 7 of the current, times the volts. Part 0 is thus the fundamental's watts. */
typedef struct { double part[PARTS]; } power;

static power plus(power a, power b, double times) {
    for (int i = 0; i < PARTS; i++) a.part[i] += times * b.part[i];
    return a;
}

static double size(power a) {
    double sum = 0;
    for (int i = 0; i < PARTS; i++) sum += a.part[i] * a.part[i];
    return sqrt(sum);
}

static const power NOTHING = {{0}};

/* ---- Learning and naming ---- */

static struct example {
    char appliance[LONGEST_NAME + 1];
    int on, before, after;
    int now; /* the stage that its appliance is thought to be in */
    power step;
} examples[MOST_EXAMPLES];
static int taught;

static power mean_of(const struct cycle *cycles, int count, double from, double to) {
    power sum = NOTHING;
    int used = 0;
    for (const struct cycle *each = cycles; each < cycles + count; each++) {
        if (each->start < from || each->end > to) continue;
        for (int i = 0; i < PARTS; i++) sum.part[i] += each->voltage[1][0] * each->current[i | 1][i % 2];
        used++;
    }
    return used ? plus(NOTHING, sum, 1.0 / used) : NOTHING;
}

int monitor_learn(const char *appliance, int on, int stage_before, int stage_after,
                  const struct cycle *cycles, int count) {
    if (taught == MOST_EXAMPLES || strlen(appliance) > LONGEST_NAME) return 0;
    struct example *example = &examples[taught++];
    *example = (struct example){.on = on, .before = stage_before, .after = stage_after};
    strcpy(example->appliance, appliance);
    example->step = plus(mean_of(cycles, count, SETTLING, SETTLED), mean_of(cycles, count, -0.12, 0), -1);
    return 1;
}

static void name(long edge, int on, power step) {
    const struct example *best = NULL;
    double least = FARTHEST, watts = on ? fmax(step.part[0], 0) : fmin(step.part[0], 0);
    for (const struct example *each = examples; each < examples + taught; each++) {
        double distance = size(plus(step, each->step, -1)) / fmax(size(step), size(each->step));
        if (each->before != each->now) distance += 0.2; /* possible only if an earlier name was wrong */
        if (each->on == on && distance < least) best = each, least = distance;
    }
    if (!best) {
        report_name(edge, watts, 0, 0, NULL);
        return;
    }
    for (struct example *each = examples; each < examples + taught; each++)
        if (!strcmp(each->appliance, best->appliance)) each->now = best->after;
    report_name(edge, watts, on ? best->after : best->before, 1 - least / FARTHEST, best->appliance);
}

/* ---- Detecting, once a cycle ---- */

static power recent[KEPT]; /* the newest first */
static int known;          /* how many of those there are */
static long edges;
static struct { int open, on, cycles; double time; power before, after; } edge;

static void close_edge(void) {
    power after = edge.cycles ? plus(NOTHING, edge.after, 1.0 / edge.cycles) : recent[0];
    if (edge.open) name(edges++, edge.on, plus(after, edge.before, -1));
    edge.open = 0;
}

static void on_cycle(double start, double end, power now) {
    memmove(recent + 1, recent, sizeof recent - sizeof *recent);
    recent[0] = now;
    if (known < KEPT) known++;
    if (edge.open) {
        if (start >= edge.time + SETTLING) edge.after = plus(edge.after, now, 1), edge.cycles++;
        if (2 * end - start > edge.time + SETTLED) close_edge();
        return;
    }
    if (known < KEPT) return;
    power before = NOTHING; /* the last two cycles against those ahead of the one that may hold the edge */
    for (int i = 3; i < 3 + MEAN_OF; i++) before = plus(before, recent[i], 1.0 / MEAN_OF);
    double least = monitor_threshold + WANDER * size(before), unrest = 0;
    for (int i = 3; i < 3 + MEAN_OF; i++) unrest = fmax(unrest, size(plus(recent[i], before, -1)));
    power step = plus(now, before, -1);
    if (fmin(size(step), size(plus(recent[1], before, -1))) < least + 4 * unrest) return;
    edge.open = 1, edge.on = step.part[0] > 0, edge.time = start - (end - start);
    edge.before = before, edge.after = NOTHING, edge.cycles = 0;
    report_edge(edge.on, edge.time, step.part[0]);
}

/* ---- Measuring, once a sample ---- */

static struct { double time, volts, amperes; } samples[MOST_SAMPLES];
static int held, armed;
static double crossed = -1;

static power measure(double start, double end) {
    power current = NOTHING;
    double volts = 0;
    for (int n = 0; n < held; n++) {
        double angle = TWO_PI * ((samples[n].time - start) / (end - start) - 0.25); /* 0 at the crest */
        volts += samples[n].volts * cos(angle);
        for (int h = 1; h < PARTS; h += 2) {
            current.part[h - 1] += samples[n].amperes * cos(h * angle);
            current.part[h] -= samples[n].amperes * sin(h * angle);
        }
    }
    double share = (samples[1].time - samples[0].time) / (end - start); /* of the cycle, for each sample */
    return plus(NOTHING, current, 2 * share * share * volts);
}

void monitor_sample(double time, double volts, double amperes) {
    if (held == MOST_SAMPLES) monitor_interrupt(); /* the mains is gone */
    if (volts < -20) armed = 1;
    if (armed && volts >= 0) {
        double last = samples[held - 1].volts, period = time - samples[held - 1].time;
        double crossing = time - period * volts / (volts - last);
        if (crossed >= 0 && held > 1) on_cycle(crossed, crossing, measure(crossed, crossing));
        crossed = crossing, held = armed = 0;
    }
    samples[held].time = time, samples[held].volts = volts, samples[held++].amperes = amperes;
}

void monitor_interrupt(void) {
    close_edge();
    known = held = armed = 0;
    crossed = -1;
}

void monitor_reset(void) {
    edges = taught = edge.open = 0;
    monitor_interrupt();
}
