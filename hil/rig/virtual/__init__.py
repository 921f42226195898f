"""The virtual bench, on which a dry run plays a rig file with no hardware."""
