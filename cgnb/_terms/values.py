from .lookup import ValueLookup as ValueLookup
