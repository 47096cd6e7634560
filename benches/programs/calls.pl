# Keeps the interpreter busy with calls, hashes, sorting and regular expressions.
sub fibonacci { my $n = shift; $n < 2 ? $n : fibonacci($n - 1) + fibonacci($n - 2) }

my $total = 0;
for (1 .. 16) {
    my %counts;
    $counts{$_}++ for map { sprintf("%x", $_ * $_) =~ /([a-f]+|\d+)/g } 1 .. 60000;
    $total += length(join ",", sort { $a cmp $b } keys %counts) + fibonacci(25);
}
print "$total\n";
