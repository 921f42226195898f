"""The live view: a page on this computer that shows a run or a monitor while it goes on."""
