"""Running schedules: what is due, one turn of a schedule, and the ticks that hand out turns."""
