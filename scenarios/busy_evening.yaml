description: Four minutes of cooking, lamps and screens, over loads that the monitor was never taught
duration: 240
time_of_day: "18:45"

appliances:
  kettle: kettle
  toaster: toaster
  microwave: {model: microwave, rated_voltage: 230}
  oven: oven
  hob: induction_hob
  vacuum: vacuum_cleaner
  television: television
  phone: phone_charger
  hall: {model: led_lamp, watts: 9, group: lamps}
  kitchen: {model: led_lamp, watts: 9, group: lamps}
  reading_lamp: incandescent_bulb
  fridge: {model: fridge, running: true}
  computer: {model: desktop_computer, running: true}
  standby: {model: standby, running: true}
unmetered: [fridge, computer, standby]

steps:
  - {at: 4, turn_on: hall}
  - {at: 11, turn_on: kitchen}
  - {at: 18, turn_off: hall}
  - {at: 25, turn_on: kettle}
  - {at: 37, turn_on: toaster}
  - {at: 49, turn_on: television}
  - {at: 62, turn_on: reading_lamp}
  - {at: 71, turn_on: phone}
  - {at: 83, turn_off: toaster}
  - {at: 94, turn_off: kettle}
  - {at: 103, turn_on: microwave}
  - {at: 118, turn_on: oven}
  - {at: 139, turn_off: microwave}
  - {at: 148, turn_on: hob}
  - {at: 167, set: hob, watts: 600}
  - {at: 178, turn_on: vacuum}
  - {at: 199, turn_off: vacuum}
  - {at: 208, turn_off: hob}
  - {at: 219, turn_off: reading_lamp}
  - {at: 229, turn_off: kitchen}

expect:
  event_f1: {min: 0.92}
  named_recall: {min: 0.9}
  energy_accuracy: {min: 0.93}
  appliances:
    kettle: {missed: {max: 0}, label_accuracy: {min: 1}, energy_error: {max: 0.05}}
    microwave: {missed: {max: 0}, label_accuracy: {min: 1}, energy_error: {max: 0.1}}
    vacuum: {missed: {max: 0}, label_accuracy: {min: 1}, energy_error: {max: 0.1}}
    oven: {missed: {max: 0}}
    hob: {missed: {max: 0}}
