main = print (sum [1 .. 1000])
