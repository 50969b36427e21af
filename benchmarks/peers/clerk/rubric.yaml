criteria:
  answered: The output gives the balance of the account that the task names.
