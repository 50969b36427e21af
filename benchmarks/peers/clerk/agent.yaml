description: Looks up an account's entries and reports its balance.
limits: {turns: 100}
