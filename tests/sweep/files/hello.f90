print *, 6 * 7
end
