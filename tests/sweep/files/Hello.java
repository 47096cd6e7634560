class Hello {
    static int length(String text) { return text.length(); }

    public static void main(String[] words) {
        long sum = 0;
        for (int turn = 0; turn < 3000000; turn++)
            try {
                sum += length(turn % 1000000 == 999999 ? null : "ab") / (turn % 1500000);
            } catch (RuntimeException error) {
                sum++;
            }
        System.out.println(sum);
    }
}
