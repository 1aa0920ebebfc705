<domain type='kvm'>
    <name>a</name>
    <memory>4096</memory>
    <os unknown='a'>
        <type unknown='a'>hvm</type>
    </os>
</domain>
