"""Internal. The only code that signs a head: the rule, the journal, the fence and recovery."""
