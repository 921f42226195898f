/* A load monitor as firmware might hold it. It has no input or output of its own, and no heap. */
#ifndef MONITOR_H
#define MONITOR_H

enum { HARMONICS = 16, LONGEST_NAME = 255 };

struct cycle { /* from one rising zero crossing of the voltage to the next */
    float start, end; /* seconds after the edge */
    float watts;
    float voltage[HARMONICS][2], current[HARMONICS][2]; /* rms phasors: real, imaginary */
};

/* The least step that is an edge, in volt-amperes. */
extern double monitor_threshold;

/* Learns an edge from the cycles around it. Returns 0 if there is no room for it. */
int monitor_learn(const char *appliance, int on, int stage_before, int stage_after,
                  const struct cycle *cycles, int count);
void monitor_sample(double time, double volts, double amperes);
/* Samples were lost, or have ended. */
void monitor_interrupt(void);
/* Forgets what it has learned, and counts edges from 0 again. */
void monitor_reset(void);

/* The caller provides these two. Edges count from 0, and an unknown one's appliance is NULL. */
void report_edge(int on, double time, double watts);
void report_name(long edge, double watts, int stage, double confidence, const char *appliance);

#endif
