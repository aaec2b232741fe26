"""Internal. Explaining a fork: where its branches part, and what each holds from there on.

It runs after the halt and the first alert, and decides nothing.
"""
