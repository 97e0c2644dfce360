"""Calling a black-box function safely: in parallel, under time limits, through failures."""
