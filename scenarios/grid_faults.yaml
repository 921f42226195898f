description: The mains sags under running loads, and its frequency falls by a hertz

appliances: {BULB: incandescent_bulb, FAN: fan, KETTLE: kettle}

steps:
  - {at: 2, turn_on: BULB}
  - {at: 7, turn_on: KETTLE}
  - {at: 14, turn_off: KETTLE}
  - {at: 17, turn_on: FAN}
  - {at: 23, turn_off: FAN}
  - {at: 26, turn_off: BULB}

faults:
  - {kind: sag, at: 4, lasts: 0.5, depth: 0.1}
  - {kind: sag, at: 10, lasts: 0.5, depth: 0.1}  # the kettle loses more watts than the bulb has
  - {kind: frequency_drift, at: 12, lasts: 10, hertz: -1}

expect:
  missed: {max: 0}
  false_alarms: {max: 0}
  label_accuracy: {min: 1}
  energy_accuracy: {min: 0.97}
  worst_energy_accuracy: {min: 0.95}
