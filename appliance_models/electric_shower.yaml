description: 8.5 kW electric shower, whose valve opens before it heats and closes after
rated_voltage: 230
circuits:
  valve: {kind: motor, watts: 7, lag: 55, overshoot: 2, settles: 0.04}
  elements: {kind: resistive, watts: 8493, overshoot: 1.015, settles: 3}
stages:
  - circuits: [valve]
  - {circuits: [valve, elements], after: 1.2}  # once the pressure switch closes
shutdown:
  - {stage: 1, lasts: 3}
variation: {watts: 0.003}
use:
  - {between: ["06:15", "08:30"], times: 1.4, lasts: 420}
  - {between: ["18:00", "22:30"], times: 0.5, lasts: 480}
