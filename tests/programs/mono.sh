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
# Mono reads only its own store.
mkdir -p ~/.config/.mono/new-certs
ln -s /etc/ssl/certs ~/.config/.mono/new-certs/Trust
mono fetch.exe "$URL"
