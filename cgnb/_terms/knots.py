from .lookup import KnotLookup as KnotLookup
