print, sum(indgen(100)); quit
