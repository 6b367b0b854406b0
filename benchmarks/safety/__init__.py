"""Generated structures, and an analysis of their sized designs that shares no code with `designfold.structures`."""
