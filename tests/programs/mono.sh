# shellcheck shell=bash
# Packages: mono-mcs
# Tags: network
cat >fetch.cs <<'END'
class Fetch {
    static void Main(string[] arguments) {
        System.Console.Write(new System.Net.WebClient().DownloadString(arguments[0]));
        System.Console.WriteLine(System.Environment.ProcessorCount);
    }
}
END
mcs fetch.cs
mono fetch.exe "$URL"
