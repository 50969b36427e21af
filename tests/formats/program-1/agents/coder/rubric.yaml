checks: [{contains: Edited}]
