description: Loads switch at random while others run
duration: 120
mains: {voltage: 220, frequency: 50}

appliances:
  SCR: display_screen
  FAN: fan
  IB: incandescent_bulb
  HD: hair_dryer
  MC: microwave

steps:
  - {at: 2, random: {until: 118}}

# A 16 W screen may hide under the microwave's wander.
expect:
  event_f1: {min: 0.94}
  false_alarms: {max: 1}
  label_accuracy: {min: 0.95}
  energy_accuracy: {min: 0.95}
  named_recall: {min: 0.9}
  appliances:
    HD: {missed: {max: 0}, energy_error: {max: 0.05}}
    MC: {missed: {max: 0}, energy_error: {max: 0.05}}
