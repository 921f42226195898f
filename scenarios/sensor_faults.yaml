description: A noisy, drifting sensor with a fast clock, and bouncing contacts

appliances: {BULB: incandescent_bulb, FAN: fan, KETTLE: kettle}

steps:
  - {at: 2, turn_on: BULB}
  - {at: 6, turn_on: FAN}
  - {at: 12, turn_on: KETTLE}
  - {at: 16, turn_off: KETTLE}
  - {at: 20, turn_off: FAN}
  - {at: 24, turn_off: BULB}

faults:
  - {kind: clock_error, ppm: 5000}
  - {kind: offset_drift, at: 1, lasts: 20, amps: 1}
  - {kind: noise_burst, at: 3.5, lasts: 0.5, amps: 0.3}  # while nothing switches
  - {kind: noise_burst, at: 11.5, lasts: 1, amps: 0.3}  # across an edge
  - {kind: contact_bounce, bounces: 4, settles: 0.015}

expect:
  missed: {max: 0}
  false_alarms: {max: 0}
  label_accuracy: {min: 1}
  energy_accuracy: {min: 0.97}
  worst_energy_accuracy: {min: 0.93}
