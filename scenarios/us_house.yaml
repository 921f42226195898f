description: A split-phase house at 120 and 240 V and 60 Hz, on a summer afternoon
duration: 240
time_of_day: "16:00"
mains: {voltage: 120, frequency: 60, phases: split, unbalance: 0.005, impedance: 0.06}
sensor: {range: 200}

appliances:
  air_conditioner: {model: air_conditioner, watts: 2800, rated_voltage: 240, phase: L1-L2}
  water_heater: {model: kettle, watts: 4500, rated_voltage: 240, phase: L1-L2}
  car: {model: ev_charger, watts: 7700, rated_voltage: 240, phase: L1-L2}
  microwave: {model: microwave, watts: 1500, rated_voltage: 120, phase: L1}
  toaster: {model: toaster, rated_voltage: 120, phase: L2}
  vacuum: {model: vacuum_cleaner, rated_voltage: 120, phase: L2}
  television: {model: television, rated_voltage: 120, phase: L1}
  porch: {model: incandescent_bulb, watts: 60, rated_voltage: 120, phase: L1, group: lamps}
  garage: {model: incandescent_bulb, watts: 60, rated_voltage: 120, phase: L2, group: lamps}
  fridge: {model: fridge, watts: 110, rated_voltage: 120, phase: L2, running: true}
  standby: {model: standby, rated_voltage: 120, phase: L1, running: true}
unmetered: [fridge, standby]

steps:
  - {at: 4, turn_on: garage}
  - {at: 11, turn_on: porch}
  - {at: 19, turn_on: television}
  - {at: 31, turn_on: water_heater}
  - {at: 42, turn_on: toaster}
  - {at: 53, turn_on: microwave}
  - {at: 66, turn_off: garage}
  - {at: 78, turn_off: microwave}
  - {at: 87, turn_off: toaster}
  - {at: 96, turn_on: air_conditioner}
  - {at: 114, turn_off: water_heater}
  - {at: 123, turn_on: vacuum}
  - {at: 146, turn_off: vacuum}
  - {at: 155, turn_on: car}
  - {at: 184, set: car, watts: 3800}
  - {at: 203, turn_off: air_conditioner}
  - {at: 216, turn_off: car}
  - {at: 228, turn_off: porch}

expect:
  missed: {max: 0}
  false_alarms: {max: 3}  # the car's ramp down may be reported in pieces
  named_recall: {min: 0.95}
  energy_accuracy: {min: 0.97}
  appliances:
    water_heater: {missed: {max: 0}, label_accuracy: {min: 1}, energy_error: {max: 0.05}}
    air_conditioner: {missed: {max: 0}, label_accuracy: {min: 1}, energy_error: {max: 0.05}}
    car: {energy_error: {max: 0.05}}
    lamps: {missed: {max: 0}, label_accuracy: {min: 1}}
