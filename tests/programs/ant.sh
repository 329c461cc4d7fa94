# shellcheck shell=bash
# Packages: ant default-jdk-headless
mkdir src
echo 'public class Hello { public static void main(String[] a) { System.out.println("hello"); } }' >src/Hello.java
cat >build.xml <<'END'
<project>
  <mkdir dir="classes"/>
  <javac srcdir="src" destdir="classes" includeantruntime="false"/>
  <jar destfile="hello.jar" basedir="classes">
    <manifest><attribute name="Main-Class" value="Hello"/></manifest>
  </jar>
</project>
END
ant -silent
java -jar hello.jar
