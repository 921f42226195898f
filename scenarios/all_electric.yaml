description: A three-phase house at midday, with solar panels, a car, a heat pump and a water heater
duration: 240
time_of_day: "12:30"
mains: {voltage: 230, phases: 3, unbalance: 0.01, impedance: 0.25}

appliances:
  car: {model: ev_charger, watts: 11000, phase: [L1, L2, L3]}
  water_heater: {model: kettle, watts: 18000, phase: [L1, L2, L3]}
  kettle: {model: kettle, phase: L1}
  microwave: {model: microwave, rated_voltage: 230, phase: L1}
  oven: {model: oven, phase: L2}
  vacuum: {model: vacuum_cleaner, phase: L2}
  hob: {model: induction_hob, phase: L3}
  hall: {model: incandescent_bulb, phase: L1, group: lamps}
  cellar: {model: incandescent_bulb, phase: L2, group: lamps}
  roof: {model: solar_inverter, watts: -8000, phase: [L1, L2, L3], running: true}
  heat_pump: {model: heat_pump, phase: L3, running: true}
  fridge: {model: fridge_freezer, phase: L2, running: true}
  standby: {model: standby, phase: L1, running: true}
unmetered: [roof, heat_pump, fridge, standby]

steps:
  - {at: 4, turn_on: hall}
  - {at: 11, turn_on: cellar}
  - {at: 19, turn_on: kettle}
  - {at: 30, turn_on: water_heater}
  - {at: 52, turn_off: water_heater}
  - {at: 63, turn_off: cellar}
  - {at: 72, turn_off: kettle}
  - {at: 81, turn_on: vacuum}
  - {at: 92, turn_on: microwave}
  - {at: 106, turn_off: vacuum}
  - {at: 115, turn_on: oven}
  - {at: 127, turn_off: microwave}
  - {at: 134, set: heat_pump, watts: 800}
  - {at: 141, turn_on: car}
  - {at: 165, turn_on: hob}
  - {at: 183, set: car, watts: 4200}  # 6 A a line, to use what the roof gives
  - {at: 204, turn_off: hob}
  - {at: 217, turn_off: car}
  - {at: 229, turn_off: hall}

# A car that is turned down looks like more sun, which costs the default monitor most of its error.
expect:
  event_f1: {min: 0.85}
  named_recall: {min: 0.9}
  energy_accuracy: {min: 0.85}
  appliances:
    water_heater: {missed: {max: 0}, label_accuracy: {min: 1}}
    kettle: {missed: {max: 0}, label_accuracy: {min: 1}}
    vacuum: {missed: {max: 0}, label_accuracy: {min: 1}}
