tools:
- post
