"""Many runs of one scenario: sweeps over its settings, and searches for a case that breaks it."""
