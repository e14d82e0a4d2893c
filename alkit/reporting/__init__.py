"""Tables, plots and the HTML report, all made from run folders."""
