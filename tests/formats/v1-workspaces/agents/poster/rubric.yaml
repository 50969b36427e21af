checks:
- contains: good
name: poster-quality
