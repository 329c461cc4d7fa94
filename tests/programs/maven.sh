# shellcheck shell=bash
# Packages: maven
# Tags: image ci
pom() {
	mkdir -p "$1"
	echo "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId>
		<artifactId>$2</artifactId><version>1</version><packaging>pom</packaging>$3</project>" >"$1/pom.xml"
}
pom . parent '<modules><module>part</module></modules>'
pom part part ''
mvn --offline --batch-mode validate | grep -E 'Building|BUILD|WARN'
