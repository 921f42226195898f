# A bench for `paper_run`, with relays, a plug and three simulated appliances. Try it with no hardware:
#   hil run paper_run --rig examples/rig.yaml --dry-run
# Read docs/safety.md before you drop --dry-run.
daq:
  device: Dev1                           # its name in NI MAX
  voltage: {channel: ai0, scale: 100}    # volts of mains per volt at the input
  current: {channel: ai1, scale: 10}     # amperes per volt

mqtt: {host: localhost}                  # the plugs' broker

appliances:
  HD: {line: port0/line0, max_on: 30}    # a relay on a digital line, on for 30 s at most
  IB: {line: port0/line1}
  MC: {tasmota: bench_mc, max_on: 30}    # a plug
  FAN: simulated                         # added to the measured current
  LED: simulated
  SCR: simulated
