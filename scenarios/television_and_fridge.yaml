description: A television and a fridge that both draw about 90 W, on a smart meter
duration: 345600
sensor: {period: 6}

appliances:
  television: television
  fridge: fridge_freezer
  standby: standby
unmetered: [standby]

steps:
  - at: 0
    daily:
      until: 345600
      use:
        # Often and briefly, so that the length of a spell does not give it away.
        television: [{between: ["07:00", "23:00"], times: 8, lasts: 2400}]

# Their levels do not tell them apart, but the fridge starts with a surge and the television follows the picture.
expect:
  energy_accuracy: {min: 0.9}
  state_accuracy: {min: 0.96}
  appliances:
    television: {on_time_f1: {min: 0.95}, energy_error: {max: 0.15}}
    fridge: {on_time_f1: {min: 0.95}, energy_error: {max: 0.15}}
