description: Small and large loads at a signal-to-noise ratio of 20 dB
mains: {voltage: 220, frequency: 50}
sensor: {snr_db: 20}

appliances:
  LED: led_lamp
  FAN: fan
  HD: hair_dryer

steps:
  - at: 2
    repeat:
      times: 3
      every: 21.007  # not a whole number of cycles
      steps:
        - {at: 0, turn_on: LED}
        - {at: 4, turn_off: LED}
        - {at: 7, turn_on: FAN}
        - {at: 12, turn_off: FAN}
        - {at: 14, turn_on: HD}
        - {at: 18, turn_off: HD}

expect:
  missed: {max: 0}
  false_alarms: {max: 0}
  label_accuracy: {min: 1.0}
  energy_accuracy: {min: 0.95}
  appliances:
    LED: {energy_error: {max: 0.05}}  # too small to move the overall energy accuracy
