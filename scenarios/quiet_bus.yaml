description: Five minutes without a switching, where any event is a false alarm
duration: 300

appliances:
  LED: led_lamp

steps: []

expect:
  false_alarms: {max: 0}
  state_accuracy: {min: 1.0}
  lost_samples: {max: 0}
