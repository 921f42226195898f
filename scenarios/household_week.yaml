description: A week of a household on a smart meter, with half of its appliances unmetered
duration: 604800
sensor: {period: 6}

appliances:
  fridge: fridge
  kettle: kettle
  microwave: microwave
  dishwasher: dishwasher
  washer: washing_machine
  television: television
  toaster: toaster
  vacuum: vacuum_cleaner
  laptop: laptop
  lamp: dimmed_lamp
  bulb: incandescent_bulb
  standby: standby
unmetered: [toaster, vacuum, laptop, lamp, bulb, standby]

steps:
  - {at: 0, daily: {until: 604800}}

# Predicting nothing scores an energy accuracy of 0.5.
expect:
  energy_accuracy: {min: 0.87}
  state_accuracy: {min: 0.85}
  worst_energy_accuracy: {min: 0.65}
  appliances:
    fridge: {on_time_f1: {min: 0.9}}
