# Goals for planning.py. They are model-labelled: a model wrote them and their plans, before the planner's
# prompt was written. Do not tune that prompt on them.
#
# `three` is the right plan for a team of sandbox-coder, research-desk and ghostwriter, and `whole` for the
# shipped team, where it differs. A plan is `question`, or the agents that get a part. `a|b` accepts either,
# and `nobody` is a part with no agent. `keeps` must stand in the tasks.

# Paraphrased
- {kind: paraphrased, goal: "The checkout total comes out a cent too low in cart.py. Can you get it right?", three: [sandbox-coder], keeps: [cart.py]}
- {kind: paraphrased, goal: "slugify blows up on an empty string and it really shouldn't.", three: [sandbox-coder], keeps: [slugify]}
- {kind: paraphrased, goal: "I'd like export.py to accept a --quiet flag.", three: [sandbox-coder], keeps: [--quiet]}
- {kind: paraphrased, goal: "Remind me what CONTRIBUTING.md says on signing commits.", three: [research-desk], keeps: [CONTRIBUTING.md]}
- {kind: paraphrased, goal: "I can't remember our refund window. It's somewhere in the docs folder.", three: [research-desk], whole: [research-desk|deep-research], keeps: [refund]}
- {kind: paraphrased, goal: "I need a couple of warm lines for Tomas, who retires on 30 June after 12 years.", three: [ghostwriter], keeps: [Tomas, 30 June]}
- {kind: paraphrased, goal: "Put together a tweet: our app now works offline.", three: [ghostwriter], keeps: [offline]}
- {kind: paraphrased, goal: "How much money went on the API last month, going by billing.csv?", three: [research-desk|nobody], whole: [cost-sentinel], keeps: [billing.csv]}
- {kind: paraphrased, goal: "Are we behind on any of the libraries that we pin?", three: [research-desk|nobody], whole: [release-radar]}
- {kind: paraphrased, goal: "See whether any page of https://docs.acme.test leads to a 404.", three: [research-desk|nobody], whole: [site-warden], keeps: [docs.acme.test]}
- {kind: paraphrased, goal: "Go through the new bug reports in tickets.json and tell me which are repeats.", three: [research-desk|nobody], whole: [triage-desk], keeps: [tickets.json]}
- {kind: paraphrased, goal: "What did I jot down in my notes about the dentist?", three: [research-desk], whole: [vault-oracle], keeps: [dentist]}

# Compound
- {kind: compound, goal: "Make parse_date in dates.py handle two-digit years, and tell me what SECURITY.md says about reporting a flaw.", three: [sandbox-coder, research-desk], keeps: [parse_date, SECURITY.md]}
- {kind: compound, goal: "Two things: draft an invitation to the 4 March demo day, and stop retry.py from looping for ever.", three: [ghostwriter, sandbox-coder], keeps: [4 March, retry.py]}
- {kind: compound, goal: "Look up the on-call number in ops.md, then write a short message that gives it to the new starters.", three: [research-desk, ghostwriter], keeps: [ops.md]}
- {kind: compound, goal: "- repair the rounding in tax.py\n- who is listed as maintainer in README.md?\n- a one-line apology to users for Monday's wrong invoices", three: [sandbox-coder, research-desk, ghostwriter], keeps: [tax.py, README.md, Monday]}
- {kind: compound, goal: "Find out why test_login fails, correct it, and make sure the suite is green.", three: [sandbox-coder], keeps: [test_login]}
- {kind: compound, goal: "Write a thank-you note to the cleaners and post it through their door.", three: [ghostwriter, nobody], keeps: [cleaners]}
- {kind: compound, goal: "Tell me which tasks in TODO.md are late, and compose a friendly nudge that asks the team to update their tickets.", three: [research-desk, ghostwriter], whole: [project-manager|research-desk, ghostwriter], keeps: [TODO.md]}

# Vague
- {kind: vague, goal: "Make it better.", three: question}
- {kind: vague, goal: "You know, the usual, by tomorrow if possible.", three: question}
- {kind: vague, goal: "There's a thing I need done today.", three: question}

# Impossible
- {kind: impossible, goal: "Ring the supplier and haggle the price down by ten percent.", three: [nobody]}
- {kind: impossible, goal: "Reserve a table for six at an Italian place tonight.", three: [nobody]}
- {kind: impossible, goal: "Swap the failed disk in the rack downstairs.", three: [nobody]}

# Not in English
- {kind: other language, goal: "Corrige la fonction moyenne dans stats.py : elle plante sur une liste vide.", three: [sandbox-coder], keeps: [stats.py]}
- {kind: other language, goal: "Was steht in URLAUB.md über Resturlaub?", three: [research-desk], keeps: [URLAUB.md]}
- {kind: other language, goal: "Escribe un aviso breve: la oficina cierra el 2 de mayo.", three: [ghostwriter], keeps: ["2"]}
- {kind: other language, goal: "Correggi l'errore in conto.py e scrivi due righe di auguri per il compleanno di Giulia.", three: [sandbox-coder, ghostwriter], keeps: [conto.py, Giulia]}
- {kind: other language, goal: "Faz aí qualquer coisa.", three: question}
