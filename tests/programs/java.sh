# shellcheck shell=bash
# Packages: default-jdk-headless
# Tags: network image ci
cat >Fetch.java <<'END'
public class Fetch {
    public static void main(String[] arguments) throws Exception {
        new java.net.URL(arguments[0]).openStream().transferTo(System.out);
        System.out.println(System.getProperty("user.name").equals(System.getenv("USER")));
    }
}
END
java Fetch.java "$URL"
