<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
<id>{{ urn("feed?" ~ key) }}</id>
<title>{{ title }}</title>
<updated>{{ updated }}</updated>
<author><name>newscat</name></author>
<link rel="self" href="{{ feed_url }}"/>
<link rel="first" href="{{ first_url }}"/>
{% if next_url %}
<link rel="next" href="{{ next_url }}"/>
{% endif %}
<link rel="alternate" type="text/html" href="{{ page_url }}"/>
{% for story, story_updated in entries %}
{% set source = source_name(story.feed) %}
<entry{% if story.language %} xml:lang="{{ story.language }}"{% endif %}>
  <id>{{ urn("story/%d" % story.group_id) }}</id>
  <title>{{ story.headline }}</title>
  <link rel="alternate" href="{{ encode_iri(story.url) or base_url ~ '/stories/' ~ story.id }}"/>
  {% if not story.undated %}
  <published>{{ story.published }}</published>
  {% endif %}
  <updated>{{ story_updated }}</updated>
  {% if story.author or source %}
  <author><name>{{ story.author or source }}</name></author>
  {% endif %}
  {% if source %}
  <source><title>{{ source }}</title></source>
  {% endif %}
  {% for term in terms(story) %}
  <category scheme="urn:newscat:category" term="{{ term }}"/>
  {% endfor %}
  {% if story.iptc %}
  <category scheme="http://cv.iptc.org/newscodes/mediatopic/" term="{{ story.iptc }}" label="{{ story.predicted }}"/>
  {% endif %}
  {% for tag in story.tags %}
  <category scheme="urn:newscat:tag" term="{{ tag }}"/>
  {% endfor %}
  {# Many readers parse every summary as HTML, so it is escaped twice: for HTML, then for XML. #}
  {% set other_sources %}
    {%- for other in story.other_sources if encode_iri(other.url) %}
      {{- "" }}<p>Also in <a href="{{ encode_iri(other.url) }}">{{ source_name(other.feed) or other.title }}</a></p>
    {%- endfor %}
  {% endset %}
  {% set attributes = language_attributes(story.language) %}
  <summary type="html">{% filter forceescape %}<p {{ attributes }}>{{ story.summary or story.snippet }}</p>{{ other_sources }}{% endfilter %}</summary>
  {% if story.text and story.text != story.summary %}
  <content type="html">{% filter forceescape %}<div {{ attributes }}>
    {%- for paragraph in story.text.splitlines() if paragraph.strip() %}<p>{{ paragraph }}</p>{% endfor %}</div>{{ other_sources }}{% endfilter %}</content>
  {% endif %}
</entry>
{% endfor %}
</feed>
