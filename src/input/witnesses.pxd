# No compiled module uses this one. What Python uses is in cgnb/_runtime/compiled.pyi.
