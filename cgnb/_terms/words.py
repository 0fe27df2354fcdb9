from .lookup import WordLookup as WordLookup
