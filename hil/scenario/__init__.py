"""What a scenario may say, and how it is read and checked."""
