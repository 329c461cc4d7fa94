# shellcheck shell=bash
# Packages: xsltproc docbook-xml docbook-xsl libxml2-utils
cat >a.xml <<'END'
<!DOCTYPE article PUBLIC "-//OASIS//DTD DocBook XML V4.5//EN"
  "http://www.oasis-open.org/docbook/xml/4.5/docbookx.dtd">
<article id="a"><title>Caf&eacute;</title><para>Text</para></article>
END
xmllint --nonet --noout --valid a.xml
xsltproc --nonet http://docbook.sourceforge.net/release/xsl/current/xhtml/docbook.xsl a.xml | grep -o '<title>.*</title>'
