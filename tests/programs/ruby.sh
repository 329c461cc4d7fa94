# shellcheck shell=bash
# Packages: ruby
# Tags: network image
cat >greet.gemspec <<'END'
Gem::Specification.new("greet", "1.0") { |s| s.summary = "Greets"; s.authors = ["A"]; s.files = ["lib/greet.rb"] }
END
mkdir lib
echo 'require "open-uri"; puts URI.open(ENV["URL"]).read' >lib/greet.rb
gem build --silent greet.gemspec 2>/dev/null
gem install --silent --local --user-install --no-document greet-1.0.gem
ruby -e 'require "greet"; require "etc"; puts Etc.nprocessors'
