# A rig that plays into a meter's sensor inputs. See docs/analogue-output.md.
daq:
  device: Dev1
  # Only for `hil rig check --loop`, with each output wired back.
  voltage: {channel: ai0, scale: 100}
  current: {channel: ai1, scale: 10}
output:
  voltage: {channel: ao0, scale: 100, limit: 5}  # 230 V is 3.25 V at the crest
  current: {channel: ao1, scale: 10, limit: 5}
  enable: {line: port0/line7}
