class Hello {
    static void Main(string[] words) {
        try { System.Console.WriteLine(((string)null).Length); } catch (System.Exception) { System.Console.WriteLine("null"); }
        try { System.Console.WriteLine(1 / words.Length); } catch (System.Exception) { System.Console.WriteLine("zero"); }
    }
}
