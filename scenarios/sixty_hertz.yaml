# At 6250 Hz, a cycle of 60 Hz is no whole number of samples.
description: A lamp under a kettle on a 60 Hz supply
mains: {voltage: 220, frequency: 60}
sensor: {rate: 6250}

appliances:
  KETTLE: kettle
  IB: incandescent_bulb
  LED: led_lamp

steps:
  - {at: 2.0, turn_on: LED}
  - {at: 5.1, turn_on: KETTLE}
  - {at: 9.2, turn_on: IB}
  - {at: 13.3, turn_off: IB}
  - {at: 17.4, turn_off: KETTLE}
  - {at: 20.5, turn_off: LED}

expect:
  missed: {max: 0}
  false_alarms: {max: 0}
  label_accuracy: {min: 1.0}
  detect_latency_p95: {max: 0.1}
  energy_accuracy: {min: 0.95}
  appliances:
    IB: {energy_error: {max: 0.1}}  # the kettle has nearly all of the energy
    LED: {energy_error: {max: 0.1}}
