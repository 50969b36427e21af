"""The providers' own APIs (OpenAI Responses, Anthropic, Google and Bedrock). Each needs an extra."""
