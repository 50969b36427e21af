# yaml-language-server: $schema=../.schemas/agent.json
description: Totals costs and spending from usage CSV files or Fleet's own runs, with spikes and a forecast. Sends a cost alert once a person approves.
examples:
  - Add up what we spent in april.csv.
  - Forecast this month's bill, and warn the team if it is over budget.
